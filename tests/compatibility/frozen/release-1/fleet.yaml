database: postgresql://taskcell@db.example/taskcell
bucket: {bucket: acme-taskcell, prefix: prod, endpoint: "https://s3.example", region: eu-west-1}
lease: 45s
attempts: 2
