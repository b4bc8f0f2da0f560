"""Two merges of nested records, the second with a new field."""

import sys

import dlt

destination = dlt.destinations.postgres(f"postgresql://ada:unused@127.0.0.1:{sys.argv[1]}/main")
pipeline = dlt.pipeline("p", destination=destination, dataset_name="raw", pipelines_dir="state")
for batch in ([{"id": 1, "tags": ["a"]}, {"id": 2, "tags": []}], [{"id": 1, "tags": ["b", "c"], "price": 1.5}]):
    pipeline.run(batch, table_name="items", write_disposition="merge", primary_key="id")
