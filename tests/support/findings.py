"""Reading a verification."""


def checks(verification, severity="error"):
    return {finding.check for finding in verification.findings if finding.severity == severity}
