"""The search index, in ordinary tables. Import it where it is used: numpy would slow the start of every command."""
