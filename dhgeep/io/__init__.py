"""What users write, as arrays: tables, their columns and conditions, ids and times."""
