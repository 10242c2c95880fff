language: go
role: loader
