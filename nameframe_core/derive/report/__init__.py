"""`report`: one page that says whether a dump is any good, and what to change."""
