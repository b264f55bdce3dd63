CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, amount, note);
WITH RECURSIVE numbers(value) AS (SELECT 1 UNION ALL SELECT value + 1 FROM numbers LIMIT 5000)
INSERT INTO orders SELECT value, value * 7919 % 10007, value * 31 % 997, hex(value * value)
    FROM numbers;
CREATE INDEX by_customer ON orders (customer);
UPDATE orders SET amount = amount + 1 WHERE id % 3 = 0;
SELECT customer, sum(amount), max(note) FROM orders GROUP BY customer ORDER BY 2, 1 LIMIT 20;
