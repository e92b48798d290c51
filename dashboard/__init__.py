"""The Streamlit dashboard. It reads through `fce_core`, and starts work through Prefect."""
