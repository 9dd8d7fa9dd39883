"""The page behind `sandcell ui` and `sandcell.ui.app`.

server (Uvicorn, and the token)  -> application -> guards -> routes -> site -> views, review_views
or the user's own ASGI application                                          -> approvals
"""
