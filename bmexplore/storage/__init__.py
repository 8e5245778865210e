"""Study files, algorithm files and result folders."""
