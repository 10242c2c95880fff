language: c
role: filter
