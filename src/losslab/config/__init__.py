"""From overrides on the command line to checked, plain configs. Imports nothing heavy."""
