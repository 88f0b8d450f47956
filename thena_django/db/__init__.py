"""SQL machinery that knows no table: transactions, the clock, bulk writes, compiled queries."""
