"""The `format` of result.json and of a sweep's plan."""

FORMAT = 1
