"""`report`: one page that shows a dump and its labels."""
