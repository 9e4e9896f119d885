-- The 22 business questions of the TPC-H specification, asked in ClickHouse's SQL. A name in braces stands for a table.
-- Correlated subqueries are written as joins or as IN. Some parameters differ from those of the specification's
-- validation run, so that a small database gives every query an answer.

-- 1. Pricing summary
SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice), sum(l_extendedprice * (1 - l_discount)),
    sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)), avg(l_quantity), avg(l_extendedprice), avg(l_discount), count()
FROM {lineitem}
WHERE l_shipdate <= toDate('1998-12-01') - 90
GROUP BY ALL ORDER BY 1, 2;

-- 2. Minimum cost supplier
SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
FROM {partsupp}
JOIN {part} ON p_partkey = ps_partkey
JOIN {supplier} ON s_suppkey = ps_suppkey
JOIN {nation} ON n_nationkey = s_nationkey
JOIN {region} ON r_regionkey = n_regionkey
WHERE r_name = 'EUROPE' AND p_size = 15 AND endsWith(p_type, 'BRASS')
QUALIFY ps_supplycost = min(ps_supplycost) OVER (PARTITION BY p_partkey)
ORDER BY 1 DESC, 3, 2, 4 LIMIT 100;

-- 3. Shipping priority
SELECT o_orderkey, sum(l_extendedprice * (1 - l_discount)), o_orderdate, o_shippriority
FROM {lineitem}
JOIN {orders} ON o_orderkey = l_orderkey
JOIN {customer} ON c_custkey = o_custkey
WHERE c_mktsegment = 'BUILDING' AND o_orderdate < '1995-03-15' AND l_shipdate > '1995-03-15'
GROUP BY ALL ORDER BY 2 DESC, 3, 1 LIMIT 10;

-- 4. Order priority checking
SELECT o_orderpriority, count()
FROM {lineitem}
RIGHT SEMI JOIN {orders} ON o_orderkey = l_orderkey AND l_receiptdate > l_commitdate
WHERE o_orderdate >= '1993-07-01' AND o_orderdate < '1993-10-01'
GROUP BY ALL ORDER BY 1;

-- 5. Local supplier volume
SELECT n_name, sum(l_extendedprice * (1 - l_discount))
FROM {lineitem}
JOIN {orders} ON o_orderkey = l_orderkey
JOIN {customer} ON c_custkey = o_custkey
JOIN {supplier} ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey
JOIN {nation} ON n_nationkey = s_nationkey
JOIN {region} ON r_regionkey = n_regionkey
WHERE r_name = 'ASIA' AND o_orderdate >= '1994-01-01' AND o_orderdate < '1995-01-01'
GROUP BY ALL ORDER BY 2 DESC, 1;

-- 6. Forecasting revenue change
SELECT sum(l_extendedprice * l_discount)
FROM {lineitem}
WHERE l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24;

-- 7. Volume shipping
WITH pair AS (SELECT n_nationkey, n_name FROM {nation} WHERE n_name IN ('FRANCE', 'GERMANY'))
SELECT seller.n_name, buyer.n_name, toYear(l_shipdate), sum(l_extendedprice * (1 - l_discount))
FROM {lineitem}
JOIN {supplier} ON s_suppkey = l_suppkey
JOIN pair AS seller ON seller.n_nationkey = s_nationkey
JOIN {orders} ON o_orderkey = l_orderkey
JOIN {customer} ON c_custkey = o_custkey
JOIN pair AS buyer ON buyer.n_nationkey = c_nationkey
WHERE s_nationkey != c_nationkey AND l_shipdate BETWEEN '1995-01-01' AND '1996-12-31'
GROUP BY ALL ORDER BY 1, 2, 3;

-- 8. National market share
WITH l_extendedprice * (1 - l_discount) AS revenue
SELECT toYear(o_orderdate), sumIf(revenue, seller = 'CANADA') / sum(revenue)
FROM {lineitem}
JOIN {part} ON p_partkey = l_partkey
JOIN {orders} ON o_orderkey = l_orderkey
JOIN {customer} ON c_custkey = o_custkey
JOIN {nation} ON n_nationkey = c_nationkey
JOIN {region} ON r_regionkey = n_regionkey
JOIN {supplier} ON s_suppkey = l_suppkey
JOIN (SELECT n_nationkey AS seller_key, n_name AS seller FROM {nation}) AS sellers ON seller_key = s_nationkey
WHERE r_name = 'AMERICA' AND p_type = 'ECONOMY ANODIZED STEEL' AND o_orderdate BETWEEN '1995-01-01' AND '1996-12-31'
GROUP BY 1 ORDER BY 1;

-- 9. Product type profit measure
SELECT n_name, toYear(o_orderdate), sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity)
FROM {lineitem}
JOIN {part} ON p_partkey = l_partkey
JOIN {partsupp} ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
JOIN {supplier} ON s_suppkey = l_suppkey
JOIN {nation} ON n_nationkey = s_nationkey
JOIN {orders} ON o_orderkey = l_orderkey
WHERE p_name LIKE '%green%'
GROUP BY ALL ORDER BY 1, 2 DESC;

-- 10. Returned item reporting
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)), c_acctbal, n_name, c_address, c_phone, c_comment
FROM {lineitem}
JOIN {orders} ON o_orderkey = l_orderkey
JOIN {customer} ON c_custkey = o_custkey
JOIN {nation} ON n_nationkey = c_nationkey
WHERE l_returnflag = 'R' AND o_orderdate >= '1993-10-01' AND o_orderdate < '1994-01-01'
GROUP BY ALL ORDER BY 3 DESC, 1 LIMIT 20;

-- 11. Important stock identification. The share is one in as many as there are suppliers, and so follows the scale.
SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS stock
FROM {partsupp}
JOIN {supplier} ON s_suppkey = ps_suppkey
JOIN {nation} ON n_nationkey = s_nationkey
WHERE n_name = 'GERMANY'
GROUP BY 1
QUALIFY stock > sum(stock) OVER () / (SELECT count() FROM {supplier})
ORDER BY 2 DESC, 1;

-- 12. Shipping modes and order priority
WITH o_orderpriority IN ('1-URGENT', '2-HIGH') AS is_pressing
SELECT l_shipmode, countIf(is_pressing), countIf(NOT is_pressing)
FROM {orders}
JOIN {lineitem} ON l_orderkey = o_orderkey
WHERE l_shipmode IN ('MAIL', 'SHIP') AND l_shipdate < l_commitdate AND l_commitdate < l_receiptdate
    AND l_receiptdate >= '1994-01-01' AND l_receiptdate < '1995-01-01'
GROUP BY 1 ORDER BY 1;

-- 13. Customer distribution. A customer without orders gets 0 from the join.
SELECT placed, count()
FROM {customer}
LEFT JOIN (
    SELECT o_custkey, count() AS placed FROM {orders} WHERE o_comment NOT LIKE '%special%requests%' GROUP BY 1
) AS counts ON o_custkey = c_custkey
GROUP BY 1 ORDER BY 2 DESC, 1 DESC;

-- 14. Promotion effect
WITH l_extendedprice * (1 - l_discount) AS revenue
SELECT 100 * sumIf(revenue, startsWith(p_type, 'PROMO')) / sum(revenue)
FROM {lineitem}
JOIN {part} ON p_partkey = l_partkey
WHERE l_shipdate >= '1995-09-01' AND l_shipdate < '1995-10-01';

-- 15. Top supplier
SELECT s_suppkey, s_name, s_address, s_phone, revenue
FROM {supplier}
JOIN (
    SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount)) AS revenue
    FROM {lineitem}
    WHERE l_shipdate >= '1996-01-01' AND l_shipdate < '1996-04-01'
    GROUP BY 1
    QUALIFY revenue = max(revenue) OVER ()
) AS best ON l_suppkey = s_suppkey
ORDER BY 1;

-- 16. Parts and supplier relationship
SELECT p_brand, p_type, p_size, uniqExact(ps_suppkey)
FROM {partsupp}
JOIN {part} ON p_partkey = ps_partkey
WHERE p_size IN (3, 9, 14, 19, 23, 36, 45, 49) AND p_brand != 'Brand#45' AND NOT startsWith(p_type, 'MEDIUM POLISHED')
    AND ps_suppkey NOT IN (SELECT s_suppkey FROM {supplier} WHERE s_comment LIKE '%Customer%Complaints%')
GROUP BY ALL ORDER BY 4 DESC, 1, 2, 3;

-- 17. Small-quantity-order revenue
SELECT sum(l_extendedprice) / 7
FROM (
    SELECT l_extendedprice
    FROM {lineitem}
    JOIN {part} ON p_partkey = l_partkey
    WHERE p_brand = 'Brand#23' AND p_container = 'MED BAG'
    QUALIFY l_quantity < 0.2 * avg(l_quantity) OVER (PARTITION BY l_partkey)
);

-- 18. Large volume customer
SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, quantity
FROM {orders}
JOIN (SELECT l_orderkey, sum(l_quantity) AS quantity FROM {lineitem} GROUP BY 1 HAVING quantity > 280) AS large
    ON l_orderkey = o_orderkey
JOIN {customer} ON c_custkey = o_custkey
ORDER BY 5 DESC, 4, 3 LIMIT 100;

-- 19. Discounted revenue
SELECT sum(l_extendedprice * (1 - l_discount))
FROM {lineitem}
JOIN {part} ON p_partkey = l_partkey
WHERE l_shipinstruct = 'DELIVER IN PERSON' AND l_shipmode IN ('AIR', 'REG AIR') AND (
    (p_brand = 'Brand#12' AND p_size <= 5 AND l_quantity BETWEEN 1 AND 11
        AND p_container IN ('SM BOX', 'SM CASE', 'SM PACK', 'SM PKG'))
    OR (p_brand = 'Brand#23' AND p_size <= 10 AND l_quantity BETWEEN 10 AND 20
        AND p_container IN ('MED BAG', 'MED BOX', 'MED PACK', 'MED PKG'))
    OR (p_brand = 'Brand#34' AND p_size <= 15 AND l_quantity BETWEEN 20 AND 30
        AND p_container IN ('LG BOX', 'LG CASE', 'LG PACK', 'LG PKG')));

-- 20. Potential part promotion
SELECT s_name, s_address
FROM {supplier}
JOIN {nation} ON n_nationkey = s_nationkey
WHERE n_name = 'CANADA' AND s_suppkey IN (
    SELECT ps_suppkey
    FROM {partsupp}
    JOIN (
        SELECT l_partkey, l_suppkey, sum(l_quantity) AS shipped
        FROM {lineitem}
        WHERE l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01'
            AND l_partkey IN (SELECT p_partkey FROM {part} WHERE startsWith(p_name, 'forest'))
        GROUP BY ALL
    ) AS shipments ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey
    WHERE ps_availqty > 0.5 * shipped)
ORDER BY 1;

-- 21. Suppliers who kept orders waiting
WITH l_receiptdate > l_commitdate AS is_late
SELECT s_name, sum(late_lines)
FROM (
    SELECT l_orderkey, minIf(l_suppkey, is_late) AS late_supplier, countIf(is_late) AS late_lines
    FROM {lineitem}
    GROUP BY 1
    HAVING late_lines > 0 AND late_supplier = maxIf(l_suppkey, is_late) AND min(l_suppkey) < max(l_suppkey)
) AS delayed
JOIN {supplier} ON s_suppkey = late_supplier
JOIN {nation} ON n_nationkey = s_nationkey
JOIN {orders} ON o_orderkey = l_orderkey
WHERE n_name = 'SAUDI ARABIA' AND o_orderstatus = 'F'
GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100;

-- 22. Global sales opportunity
WITH chosen AS (
    SELECT c_custkey, c_acctbal, left(c_phone, 2) AS country
    FROM {customer}
    WHERE country IN ('13', '17', '18', '23', '29', '30', '31'))
SELECT country, count(), sum(c_acctbal)
FROM chosen
WHERE c_acctbal > (SELECT avg(c_acctbal) FROM chosen WHERE c_acctbal > 0)
    AND c_custkey NOT IN (SELECT o_custkey FROM {orders})
GROUP BY 1 ORDER BY 1;
