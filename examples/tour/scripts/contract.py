# Extend the payment term, and cap the late fee
term = contract.find_one("thirty (30) days")
contract.replace(term, "forty-five (45) days")

fee = contract.find_one("2% a month")
contract.replace(fee, "1% a month, up to 5% of the invoice")
contract.comment(contract.find_one("Late payments"), "Finance asked for a cap.")
