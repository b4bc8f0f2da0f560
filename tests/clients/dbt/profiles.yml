shop:
  target: levee
  outputs:
    levee:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('PGPORT') | as_number }}"
      user: ada
      password: ""
      dbname: main
      schema: shop
      threads: 2
