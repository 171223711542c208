"""Schemas, and the modules generated from them. To regenerate, from the repository's root:

python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. runner/proto/*.proto

pyproject.toml's floor for protobuf is the version at the top of the generated modules.
"""
