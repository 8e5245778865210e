"""Study files, algorithm files and result folders.

formats             The format versions, and reading TOML and JSON.
writing             Writing a file whole or not at all.
study_files         Study files, and the options that they hold.
algorithm_files     Algorithm files, and algorithms that are given by name.
default_algorithms  The algorithms that are run when none is named.
folders             Locking a folder, and checking that it holds the work that is asked for.
fingerprints        Noticing that a model, a plugin or a data file was edited.
model_digests       The fingerprint of a model's content.
source_digests      The fingerprint of a plugin's code.
file_digests        The hash of the files that define a plugin.
script_classes      The description of a class that has no file of its own.
comparisons         The folder of a comparison.
run_folders         The folder of one long run.
checkpoints         Files from which chains continue bit for bit.
sampler_files       The model in a saved sampler.
plain_data          Nested data as JSON and arrays, without pickle.
state_files         Writing states to disk while a run proceeds.
database            The database of a study.
"""
