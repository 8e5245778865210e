from bmexplore.cli.main import main

main()
