<%-- An old shop: orders kept in the session, forms in GBK, and a redirect after each POST. --%>
<%@ page contentType="text/plain; charset=UTF-8" trimDirectiveWhitespaces="true" %>
<%@ page import="java.math.BigInteger, java.security.MessageDigest, java.util.Objects" %>
<%
String orders = Objects.toString(session.getAttribute("orders"), "");
switch (request.getServletPath()) {
    case "/order":
        session.setAttribute("orders", orders + "[" + request.getParameter("name") + "]");
        response.sendRedirect(request.getRequestURL().toString().replace("/order", "/cart"));
        break;
    case "/upload":
        byte[] file = request.getPart("file").getInputStream().readAllBytes();
        byte[] digest = MessageDigest.getInstance("SHA-256").digest(file);
        out.print(String.format("%064x", new BigInteger(1, digest)));
        break;
    default:
        out.print("orders:" + orders);
}
%>
