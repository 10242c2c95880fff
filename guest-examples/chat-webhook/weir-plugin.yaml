language: python
role: alerter
http: true
