"""`target=csharp`: a policy as one C# file without dependencies.

translation   writes a program's steps as C#
script        fills in `Policy.cs.jinja`
trial         holds the file to the policy under Mono, with `Check.cs.jinja`
"""
