"""`label`: boxes, areas, masks and the ledger of what was rejected, from identity alone."""
