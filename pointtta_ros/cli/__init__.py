"""The pointtta command, one file a subcommand."""
