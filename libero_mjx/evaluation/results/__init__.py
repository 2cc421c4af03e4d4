"""Records, and what follows from them: rates, folders, comparisons and reports."""
