"""Writing files that survive a kill or a full disk, and stay text in a spreadsheet."""
