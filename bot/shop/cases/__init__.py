"""A case is a customer's request that an admin settles, such as an exchange or a new address.

`request.py` and `items.py` are the parts that any workflow can use. A request for money is not a
case: it goes through `refunds/`.
"""
