{{ config(materialized='table') }}
select customer, sum(amount) as total from {{ ref('paid') }} group by customer
