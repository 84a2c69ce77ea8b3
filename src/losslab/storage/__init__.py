"""Writing files so that a kill, a full disk or a spreadsheet cannot spoil them."""
