"""The Nicol and Okhravi model of what encrypted code costs, and its simulator."""
