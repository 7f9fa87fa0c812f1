"""Pages, posts and spreadsheets, from results and logs."""
