# Copies a MySQL database into PostgreSQL and follows it, keeping only the users whose FLAG is 0.
name: users
source:
  type: mysql
  url: ${MYSQL_URL}           # mysql://user:password@host:3306/shop
filters:
  - plugin: active_users.wasm
    tables: [t_user]
loader:
  type: postgres
  url: ${POSTGRES_URL}        # postgres://user:password@host:5432/reports
