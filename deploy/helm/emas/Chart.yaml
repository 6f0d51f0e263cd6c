apiVersion: v2
name: emas
description: An Enterprise-Managed Authorization server for MCP
version: 0.1.0
