apiVersion: v2
name: database
description: PostgreSQL for one developer
version: 0.1.0
