"""What a chart leaves in the saved notebook, and when its widget ends."""
