TARGET = 0.999

availability = {
    customer: 1 - sum(row["failed"] for row in week) / sum(row["requests"] for row in week)
    for customer, week in zip(customers, weeks, strict=True)
}
missed = [customer for customer in customers if availability[customer] < TARGET]
print(f"Below {TARGET:.1%}:", ", ".join(f"{name} {availability[name]:.2%}" for name in missed))
