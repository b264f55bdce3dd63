PRAGMA synchronous = OFF;
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, amount, note);
INSERT INTO orders SELECT value, value * 7919 % 10007, value * 31 % 997, hex(value * value)
    FROM generate_series(1, @rows);
CREATE INDEX by_customer ON orders (customer);
UPDATE orders SET amount = amount + 1 WHERE id % 3 = 0;
SELECT customer, sum(amount), max(note) FROM orders GROUP BY customer ORDER BY 2, 1 LIMIT 20;
