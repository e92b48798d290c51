"""One module for each page. Streamlit would serve a folder named `pages` without the password."""
