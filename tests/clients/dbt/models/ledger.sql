{{ config(materialized='incremental', unique_key='id', on_schema_change='append_new_columns') }}
select id, amount {% if var('second_run', false) %}, customer {% endif %}
from {{ ref('paid') }}
where {% if var('second_run', false) %} id >= 2 {% else %} id <= 2 {% endif %}
