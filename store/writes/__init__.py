"""Write transactions: merge rules, removal records and erasure."""
