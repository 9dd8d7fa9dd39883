for region, amount in by_region().items():
    print(f"{region}: {amount}")
