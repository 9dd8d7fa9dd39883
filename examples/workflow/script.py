paid = 0
for late in late_orders():
    try:
        refund(late["order"], late["cents"])
        paid += late["cents"]
    except PermissionError:
        pass
f"{paid} cents were refunded"
