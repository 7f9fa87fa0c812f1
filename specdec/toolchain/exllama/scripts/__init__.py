"""Programs for the Python that holds ExLlamaV3. That may be another one, from 3.10 up, so they import no specdec."""
