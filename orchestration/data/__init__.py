"""A tenant's data as a whole: its retention, its export and its deletion."""
