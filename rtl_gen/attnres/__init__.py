"""The AttnRes reduction engine."""
