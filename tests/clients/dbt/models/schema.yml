models:
  - name: totals
    description: What each customer paid
    columns:
      - name: customer
        description: Their first name
        data_tests: [unique, not_null]
