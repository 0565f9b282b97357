"""The pair evaluator, metrics, score files and the label audit."""
