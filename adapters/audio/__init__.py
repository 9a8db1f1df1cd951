"""Speech and transcription."""
