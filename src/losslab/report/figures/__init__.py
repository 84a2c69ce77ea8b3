"""The report's figures, drawn without pyplot, so that the caller's backend and style are left alone."""
