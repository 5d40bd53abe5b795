"""What a finished take leaves beside its stems: ``report.json``, ``report.html`` and the index."""
