"""Each paper's experiments, which return DataFrames, and the rules that judge its claims."""
