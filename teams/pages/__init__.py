"""The console's pages for projects, which join artifacts and runs."""
