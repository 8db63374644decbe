"""Recording a program's trace as it runs."""
